description: "Advice before buying: products, prices, stock, discounts and quotes"
capabilities:
  - Which model would you recommend?
  - Is this in stock?
  - Do you offer a discount on bulk orders?
  - Send me a price quote
  - What are its size, colours and materials?
  - Compare two products before I buy
  - Is it compatible with what I have?
  - Is there a sale or a student offer?
