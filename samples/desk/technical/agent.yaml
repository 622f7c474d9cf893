description: "Faults, errors and crashes in the app or the website"
capabilities:
  - The app crashes when I open it
  - A page shows an error or will not load
  - A button does nothing
  - The site is very slow
  - Something stopped working after the update
  - The screen freezes or goes blank
  - Images, search or the basket are broken in my browser
  - Notifications and syncing have a bug
