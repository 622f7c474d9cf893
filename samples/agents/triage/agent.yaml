# yaml-language-server: $schema=../../../docs/agent.schema.json
description: Sorts support tickets by topic.
labels:
  billing: Charges, invoices and refunds
  technical: The app or site shows an error or does not work
  other: Anything else
