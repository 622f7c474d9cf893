labels:
  finance: Invoices, charges and refunds
  access: Passwords, logging in and locked accounts
  logistics: Shipments, parcels and couriers
