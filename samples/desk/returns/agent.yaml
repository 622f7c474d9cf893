description: "Sending back or exchanging goods that are unwanted, damaged or the wrong size"
capabilities:
  - I want to return this item
  - Exchange it for another size
  - It arrived broken or faulty
  - I received the wrong product
  - I need a return label
  - These clothes or shoes do not fit; can I swap them?
  - How many days do I have to send something back?
  - I changed my mind and do not want it
