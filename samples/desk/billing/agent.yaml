description: "Invoices, charges, payment methods and refunds of money"
capabilities:
  - I was charged twice
  - Send me a copy of my invoice
  - My card payment was declined
  - Update my billing details or VAT number
  - When will my refund reach my bank account?
  - The amount on my receipt or statement is wrong
  - What is this fee that you took from my account?
  - Can I pay by PayPal, bank transfer or direct debit?
