"""Drives the simulator at SIMULATOR_URL with azure-mgmt-compute. main.rs starts both."""

import json
import os
import time
import unittest
import urllib.parse
import urllib.request

from azure.core.exceptions import HttpResponseError, ResourceNotFoundError
from azure.core.pipeline.policies import HeadersPolicy
from azure.mgmt.compute import ComputeManagementClient, models

URL = os.environ["SIMULATOR_URL"]
TENANT = "11111111-1111-1111-1111-111111111111"
SUBSCRIPTION = "33333333-3333-3333-3333-333333333333"
GROUP = "cluster"
SIZE = "Standard_D2s_v3"


def post(path, data, content_type):
    request = urllib.request.Request(f"{URL}/{path}", data.encode(), {"Content-Type": content_type})
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.loads(reply.read() or "null")


def admin(path, **body):
    return post(f"_sim/{path}", json.dumps(body), "application/json")


def client(retries):
    form = {
        "grant_type": "client_credentials",
        "client_id": "22222222-2222-2222-2222-222222222222",
        "client_secret": "dummy-secret",
        "scope": f"{URL}/.default",
    }
    grant = post(
        f"{TENANT}/oauth2/v2.0/token", urllib.parse.urlencode(form), "application/x-www-form-urlencoded"
    )
    # The SDK's own bearer policy is for HTTPS only.
    bearer = HeadersPolicy({"Authorization": f"Bearer {grant['access_token']}"})
    return ComputeManagementClient(
        object(),
        SUBSCRIPTION,
        base_url=URL,
        authentication_policy=bearer,
        polling_interval=0.1,
        retry_total=retries,
    )


compute = client(retries=0)


def create(name, sku="Premium_LRS"):
    properties = {"diskSizeGB": 10, "creationData": {"createOption": "Empty"}}
    body = {
        "location": "eastus",
        "zones": ["1"],
        "sku": {"name": sku},
        "tags": {"a": "<b>"},
        "properties": properties,
    }
    return compute.disks.begin_create_or_update(GROUP, name, body)


def copy_of(source, option="Copy"):
    return models.CreationData(create_option=option, source_resource_id=source.id)


def take(name, creation, location="eastus"):
    properties = models.SnapshotProperties(creation_data=creation, incremental=True)
    snapshot = models.Snapshot(location=location, tags={"a": "b"}, properties=properties)
    return compute.snapshots.begin_create_or_update(GROUP, name, snapshot).result()


def completed(snapshot):
    while (snapshot := compute.snapshots.get(GROUP, snapshot.name)).completion_percent < 100:
        time.sleep(0.02)
    return snapshot


def copy_disk(name, source, zone):
    properties = models.DiskProperties(creation_data=copy_of(source), disk_size_gb=20)
    disk = models.Disk(location="eastus", zones=[zone], properties=properties)
    return compute.disks.begin_create_or_update(GROUP, name, disk).result()


class Arm(unittest.TestCase):
    def life_cycle(self, vms, update, *where):
        name = f"disk-{where[0]}"
        disk = create(name).result()
        self.assertEqual((disk.provisioning_state, disk.tags), ("Succeeded", {"a": "<b>"}))

        attach = models.AttachDetachDataDisksRequest(
            data_disks_to_attach=[models.DataDisksToAttach(disk_id=disk.id)]
        )
        vms.begin_attach_detach_data_disks(GROUP, *where, attach).result()
        vm = vms.get(GROUP, *where, expand="instanceView")
        self.assertEqual(
            [(entry.lun, entry.caching) for entry in vm.storage_profile.data_disks], [(0, "ReadOnly")]
        )
        self.assertEqual(vm.instance_view.disks[1].statuses[0].code, "ProvisioningState/succeeded")
        self.assertIn("/resourceGroups/CLUSTER/", compute.disks.get(GROUP, name).managed_by)
        with self.assertRaisesRegex(HttpResponseError, "is attached to VM"):
            compute.disks.begin_delete(GROUP, name)
        grown = compute.disks.begin_update(GROUP, name, {"properties": {"diskSizeGB": 20}}).result()
        self.assertEqual((grown.disk_size_gb, grown.disk_state), (20, "Attached"))

        detach = models.AttachDetachDataDisksRequest(
            data_disks_to_detach=[models.DataDisksToDetach(disk_id=disk.id)]
        )
        vms.begin_attach_detach_data_disks(GROUP, *where, detach).result()
        self.assertIsNone(compute.disks.get(GROUP, name).managed_by)

        entry = {"lun": 3, "createOption": "Attach", "managedDisk": {"id": disk.id}}
        for entries, luns in [
            ([entry], [3]),
            ([{**entry, "toBeDetached": True}], []),
            ([entry], [3]),
            ([], []),
        ]:
            vm = update(GROUP, *where, {"properties": {"storageProfile": {"dataDisks": entries}}}).result()
            self.assertEqual([entry.lun for entry in vm.storage_profile.data_disks], luns)

        compute.disks.begin_delete(GROUP, name).result()
        with self.assertRaises(ResourceNotFoundError):
            compute.disks.get(GROUP, name)

    def test_life_cycle_on_a_standalone_vm(self):
        vms = compute.virtual_machines
        self.life_cycle(vms, vms.begin_update, "solo")

    def test_life_cycle_on_a_scale_set_vm(self):
        vms = compute.virtual_machine_scale_set_vms
        self.life_cycle(vms, vms.begin_update, "pool", "0")

    def test_snapshot_restore_and_clone(self):
        disk = create("original").result()
        snapshot = take("near", copy_of(disk))
        self.assertEqual((snapshot.disk_size_gb, snapshot.tags), (10, {"a": "b"}))
        self.assertGreater(snapshot.time_created, disk.time_created)
        for name, source, zone in [("restored", snapshot, "2"), ("clone", disk, "1")]:
            made = copy_disk(name, source, zone)
            self.assertEqual((made.disk_size_gb, made.creation_data.source_resource_id), (20, source.id))
        with self.assertRaisesRegex(HttpResponseError, "different availability zone"):
            copy_disk("stray", disk, "2")

        far = completed(take("far", copy_of(snapshot, "CopyStart"), "westus"))
        self.assertEqual((far.location, far.snapshot_access_state), ("westus", "Available"))
        compute.snapshots.begin_delete(GROUP, "near").result()
        for pager in [compute.snapshots.list(), compute.snapshots.list_by_resource_group(GROUP)]:
            self.assertEqual({found.name for found in pager} & {"near", "far"}, {"far"})

    def test_conversion_and_instant_access(self):
        create("tuned").result()
        update = models.DiskUpdate(
            sku=models.DiskSku(name="PremiumV2_LRS"),
            tags={"tier": "fast"},
            properties=models.DiskUpdateProperties(disk_size_gb=20, disk_iops_read_write=4000),
        )
        disk = compute.disks.begin_update(GROUP, "tuned", update).result()
        self.assertEqual((disk.disk_size_gb, disk.disk_iops_read_write), (20, 4000))
        self.assertEqual((disk.sku.name, disk.tags), ("PremiumV2_LRS", {"tier": "fast"}))
        while compute.disks.get(GROUP, "tuned").completion_percent < 100:
            time.sleep(0.02)
        creation = copy_of(disk)
        creation.instant_access_duration_minutes = 60
        snapshot = completed(take("instant", creation))
        self.assertEqual(snapshot.snapshot_access_state, "AvailableWithInstantAccess")

    def test_paging(self):
        names = [f"page-{number}" for number in range(5)]
        for name in names:
            admin("world", do="create", name=name, size_gib=1)
        for pager in [compute.disks.list(), compute.disks.list_by_resource_group(GROUP)]:
            pages = [[disk.name for disk in page] for page in pager.by_page()]
            self.assertIn([], pages)
            self.assertEqual([name for page in pages for name in page if name.startswith("page-")], names)

    def test_lists_of_vms(self):
        admin("vms", name="flex-a", kind={"flexible": "flex"}, size=SIZE)
        admin("vms", name="set-a", kind={"availability-set": "set"}, size=SIZE, resource_group="other")
        sets = {found.name: found for found in compute.virtual_machine_scale_sets.list(GROUP)}
        self.assertEqual([found.orchestration_mode for found in sets.values()], ["Flexible", "Uniform"])
        flexible = compute.virtual_machines.list(
            GROUP, filter=f"'virtualMachineScaleSet/id' eq '{sets['flex'].id}'"
        )
        self.assertEqual([vm.name for vm in flexible], ["flex-a"])
        self.assertEqual([vm.name for vm in compute.virtual_machines.list_all()], ["flex-a", "solo", "set-a"])
        uniform = compute.virtual_machine_scale_set_vms.list(GROUP, "pool")
        self.assertEqual([vm.os_profile.computer_name for vm in uniform], ["pool000000"])
        limits = {
            size.name: size.max_data_disk_count for size in compute.virtual_machine_sizes.list("eastus")
        }
        self.assertEqual(limits[SIZE], 4)

    def test_a_late_failure(self):
        admin("world", do="set-capacity", zone="1", sku="PremiumV2_LRS", out=True)
        poller = create("doomed", "PremiumV2_LRS")
        with self.assertRaisesRegex(HttpResponseError, "ZonalAllocationFailed"):
            poller.result()

    def test_throttling(self):
        vm = admin("vms", name="throttled", size=SIZE)
        with self.assertRaises(HttpResponseError) as caught:
            for _ in range(200):
                compute.virtual_machines.get(GROUP, "throttled")
        refusal = caught.exception
        self.assertEqual((refusal.status_code, refusal.error.details[0].code), (429, "TooManyRequests"))
        self.assertIn("LowCostGetResource;0", refusal.response.headers["x-ms-ratelimit-remaining-resource"])
        # One retry is enough for a client that obeys Retry-After.
        self.assertEqual(client(retries=1).virtual_machines.get(GROUP, "throttled").id, vm["id"])


if __name__ == "__main__":
    unittest.main()
