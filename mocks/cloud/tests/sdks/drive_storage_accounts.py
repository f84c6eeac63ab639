"""Drives the simulator at SIMULATOR_URL with azure-mgmt-storage. main.rs starts both."""

import json
import os
import unittest
import urllib.parse
import urllib.request

from azure.core.exceptions import HttpResponseError
from azure.core.pipeline.policies import HeadersPolicy
from azure.mgmt.storage import StorageManagementClient, models

URL = os.environ["SIMULATOR_URL"]
TENANT = "11111111-1111-1111-1111-111111111111"
SUBSCRIPTION = "33333333-3333-3333-3333-333333333333"
GROUP = "cluster"


def client():
    form = {
        "grant_type": "client_credentials",
        "client_id": "22222222-2222-2222-2222-222222222222",
        "client_secret": "dummy-secret",
        "scope": f"{URL}/.default",
    }
    sign_in = f"{URL}/{TENANT}/oauth2/v2.0/token"
    with urllib.request.urlopen(sign_in, urllib.parse.urlencode(form).encode(), timeout=60) as reply:
        token = json.load(reply)["access_token"]
    # The SDK's own bearer policy is for HTTPS only.
    bearer = HeadersPolicy({"Authorization": f"Bearer {token}"})
    return StorageManagementClient(
        object(),
        SUBSCRIPTION,
        base_url=URL,
        authentication_policy=bearer,
        polling_interval=0.1,
        retry_total=0,
    )


AZURE = client()


def account(name, sku="Standard_LRS", kind="StorageV2", **properties):
    wanted = models.StorageAccountCreateParameters(
        location="eastus",
        sku=models.Sku(name=sku),
        kind=kind,
        properties=models.StorageAccountPropertiesCreateParameters(**properties),
    )
    return AZURE.storage_accounts.begin_create(GROUP, name, wanted).result()


def share(**properties):
    return models.FileShare(file_share_properties=models.FileShareProperties(**properties))


class Storage(unittest.TestCase):
    def refused(self, code, call, *args, **options):
        with self.assertRaises(HttpResponseError) as caught:
            call(*args, **options)
        self.assertEqual(caught.exception.error.code, code)

    def test_accounts(self):
        made = account("first", allow_shared_key_access=True, minimum_tls_version="TLS1_2")
        self.assertEqual((made.provisioning_state, made.allow_shared_key_access), ("Succeeded", True))
        self.assertEqual(made.primary_endpoints.file, "https://first.file.core.windows.net/")
        self.assertIn("first", [found.name for found in AZURE.storage_accounts.list()])
        self.assertIn("first", [found.name for found in AZURE.storage_accounts.list_by_resource_group(GROUP)])
        keys = AZURE.storage_accounts.list_keys(GROUP, "first")["keys"]
        self.assertEqual([(key["keyName"], len(key["value"])) for key in keys], [("key1", 88), ("key2", 88)])

        self.refused("ResourceNotFound", AZURE.storage_accounts.get_properties, GROUP, "missing")
        self.refused("AccountNameInvalid", account, "Not-Valid")
        rule = models.VirtualNetworkRule(virtual_network_resource_id="/unprepared")
        rules = models.NetworkRuleSet(default_action="Deny", virtual_network_rules=[rule])
        self.refused("NetworkAclsValidationFailure", account, "fenced", network_rule_set=rules)

    def test_shares_and_snapshots(self):
        account("second")
        shares, place = AZURE.file_shares, (GROUP, "second")
        for name in ["aaa", "bbb", "ccc"]:
            shares.create(*place, name, share(share_quota=5, metadata={"owner": name}))
        shares.update(*place, "aaa", share(share_quota=7))
        found = shares.get(*place, "aaa")
        self.assertEqual((found.share_quota, found.metadata), (7, {"owner": "aaa"}))

        taken = shares.create(*place, "aaa", share(metadata={"initiator": "s"}), expand="snapshots")
        time = taken.snapshot_time.strftime("%Y-%m-%dT%H:%M:%S.%f0Z")
        self.assertEqual(shares.get(*place, "aaa", x_ms_snapshot=time).metadata, {"initiator": "s"})
        listed = [(item.name, item.snapshot_time) for item in shares.list(*place, expand="snapshots")]
        self.assertEqual(listed, [("aaa", taken.snapshot_time), ("aaa", None), ("bbb", None), ("ccc", None)])

        self.refused("ShareHasSnapshots", shares.delete, *place, "aaa", include="none")
        shares.delete(*place, "aaa", x_ms_snapshot=time)
        shares.delete(*place, "aaa", include="none")
        self.refused("ShareNotFound", shares.get, *place, "aaa")
        self.assertEqual(
            [item.name for item in shares.list(*place, expand="deleted") if item.deleted], ["aaa"]
        )

    def test_a_deleted_share_takes_room_unless_soft_delete_is_off(self):
        account("third", "Premium_LRS", "FileStorage")
        shares, place = AZURE.file_shares, (GROUP, "third")
        self.refused("InvalidHeaderValue", shares.create, *place, "small", share(share_quota=99))
        shares.create(*place, "kept", share(share_quota=51200, enabled_protocols="NFS"))
        shares.delete(*place, "kept")

        service = AZURE.file_services.get_service_properties(*place)
        self.assertEqual(service.share_delete_retention_policy.days, 7)
        off = {"properties": {"shareDeleteRetentionPolicy": {"enabled": False}}}
        AZURE.file_services.set_service_properties(*place, models.FileServiceProperties(off))
        shares.create(*place, "gone", share(share_quota=51200))
        full = "TotalSharesProvisionedCapacityExceedsAccountLimit"
        self.refused(full, shares.create, *place, "more", share(share_quota=100))
        shares.delete(*place, "gone")
        self.assertEqual(shares.create(*place, "more", share(share_quota=100)).share_quota, 100)


if __name__ == "__main__":
    unittest.main()
