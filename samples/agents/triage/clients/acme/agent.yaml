labels:
  payment: Being charged, paying and getting money back
  delivery: A parcel is late, lost or sent to the wrong place
  return: Sending an item back or exchanging it
