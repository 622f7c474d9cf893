description: "Journalists, media requests and press material"
capabilities:
  - I am writing an article and would like a comment
  - Can I interview your chief executive?
  - Send me your press kit and logos
  - May we film at your office?
  - Add me to your press release list
  - I am a reporter or editor working on a story
  - We need a statement before our deadline
  - Would a spokesperson come on our podcast or radio show?
