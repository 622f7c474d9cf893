description: "Shipping, tracking, and parcels that are late or lost"
capabilities:
  - Where is my parcel?
  - My order has not arrived
  - Change the delivery address or date
  - The tracking number shows nothing
  - The courier left it in the wrong place
