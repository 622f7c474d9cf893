"""One agent, and two clients with labels of their own. It runs with no key."""

from pathlib import Path

from coquina import load_agent

TICKETS = ["I was charged twice for one order.", "My parcel is a week late."]

if __name__ == "__main__":
    triage = load_agent(Path(__file__).with_name("agents") / "triage", "local")
    for client in ("acme", "globex"):
        for outcome in triage.run_sync(TICKETS, client=client):
            print(f"{outcome.prompt_version:<38}{outcome.value:<11}{outcome.item}")
