from support import coquina


def test_labels_that_the_prompt_gained_are_offered(labelled, review):
    file = labelled()
    coquina("prompts", "set", "triage", "--labels", "billing,refund")
    assert "refund" in str(review(file.path, "--key", "triage").call("view"))
