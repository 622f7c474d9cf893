import pytest

from coquina_privacy import Vault
from coquina_privacy.vault.record import UNOWNED, Record


@pytest.mark.parametrize("how", ["forget", "erase"])
def test_any_clients_erasure_deletes_the_copies_that_may_be_anyones(database_url, how):
    with Vault(database_url, key=Vault.new_key()) as vault:
        vault.tokenise(["kim@example.com"], kind="EMAIL", client="acme")
        vault.store(UNOWNED).put([Record(b"page", "a scanned page")], client=None)
        if how == "forget":
            vault.forget(["kim@example.com"], client="acme")
        else:
            vault.erase(client="acme")
        assert vault.store(UNOWNED).values(client=None) == []
