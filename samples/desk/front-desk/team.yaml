description: Sends each request to one of ten agents.
pattern: router
steps: [billing, technical, delivery, returns, account, sales, subscriptions,
        privacy, careers, press]
