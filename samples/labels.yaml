billing: A wrong or double charge, a declined card or payment, an invoice or a receipt
delivery: A parcel that is late, lost or left in the wrong place; tracking and shipping address
return: Sending back an unwanted or wrong-size item, for a refund or an exchange
damaged item: A product that arrived broken, is faulty or has stopped working
subscription: Cancelling, pausing, skipping or changing a subscription plan or membership
login: Cannot sign in, a forgotten password, a verification code, a locked or hacked account
app bug: The app or website crashes, freezes, shows an error or displays wrongly
product question: A question before buying, about size, material, compatibility or stock
