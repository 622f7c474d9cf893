description: "Shipping, tracking, and parcels that are late or lost"
capabilities:
  - Where is my parcel?
  - My order has not arrived
  - Change the delivery address or date
  - The tracking number shows nothing
  - The courier left it in the wrong place
  - It says delivered, but there is nothing here
  - When will it be dispatched?
  - The driver missed the time slot
