"""Drives the simulator at SIMULATOR_URL with boto3. main.rs starts both."""

import json
import os
import time
import unittest
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError, ConnectionClosedError

URL = os.environ["SIMULATOR_URL"]
ZONE = "eu-west-1a"
INSTANCE = "i-0123456789abcdef0"
POLL = {"Delay": 0.1, "MaxAttempts": 600}


def client(region="eu-west-1", attempts=1):
    return boto3.client(
        "ec2",
        endpoint_url=URL,
        region_name=region,
        aws_access_key_id="dummy",
        aws_secret_access_key="dummy",
        config=Config(retries={"mode": "standard", "total_max_attempts": attempts}),
    )


ec2 = client()


def admin(path, body=None, method=None):
    request = urllib.request.Request(
        f"{URL}/_sim/{path}",
        data=None if body is None else json.dumps(body).encode(),
        headers={"Content-Type": "application/json"},
        method=method,
    )
    with urllib.request.urlopen(request, timeout=60) as reply:
        return json.loads(reply.read() or "null")


def create(tag, via=ec2, **params):
    tags = [{"ResourceType": "volume", "Tags": [{"Key": "test", "Value": tag}]}]
    defaults = {"AvailabilityZone": ZONE, "Size": 10, "VolumeType": "gp3"}
    return via.create_volume(TagSpecifications=tags, **{**defaults, **params})


def search(action, expression, **params):
    return list(ec2.get_paginator(action).paginate(**params).search(expression))


def tagged(tag):
    filters = [{"Name": "tag:test", "Values": [tag]}]
    return search("describe_volumes", "Volumes[].VolumeId", Filters=filters)


def wait_until(what, condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise AssertionError(f"timed out waiting for {what}")
        time.sleep(0.1)


class Simulator(unittest.TestCase):
    def tearDown(self):
        admin("faults", method="DELETE")

    def refusal(self, call, *args, **params):
        with self.assertRaises(ClientError) as caught:
            call(*args, **params)
        reply = caught.exception.response
        self.assertTrue(reply["Error"]["Message"])
        self.assertTrue(reply["ResponseMetadata"]["RequestId"])
        return reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Code"]

    def test_life_cycle(self):
        text = '<a href="x">&\'é +%\r\n'
        created = create(text, Encrypted=True)
        self.assertEqual(created["State"], "creating")
        self.assertEqual(created["Tags"], [{"Key": "test", "Value": text}])
        self.assertIsNotNone(created["CreateTime"].tzinfo)
        one = {"VolumeId": created["VolumeId"]}
        ids = {"VolumeIds": [created["VolumeId"]]}

        def volume():
            return ec2.describe_volumes(**ids)["Volumes"][0]

        def modification():
            return ec2.describe_volumes_modifications(**ids)["VolumesModifications"][0]

        ec2.get_waiter("volume_available").wait(**ids, WaiterConfig=POLL)
        status = ec2.describe_volume_status(**ids)["VolumeStatuses"][0]["VolumeStatus"]
        initialized = {"Name": "initialization-state", "Status": "completed"}
        self.assertIn(initialized, status["Details"])

        attachment = ec2.attach_volume(**one, InstanceId=INSTANCE, Device="/dev/xvdaa")
        self.assertEqual(attachment["State"], "attaching")
        wait_until("attach", lambda: volume()["Attachments"][0]["State"] == "attached")
        [instance] = search("describe_instances", "Reservations[].Instances[]", InstanceIds=[INSTANCE])
        root, data = instance["BlockDeviceMappings"]
        self.assertEqual(root["DeviceName"], instance["RootDeviceName"])
        self.assertEqual(data["Ebs"]["VolumeId"], created["VolumeId"])
        self.assertEqual(instance["Placement"]["AvailabilityZone"], ZONE)
        self.assertEqual(len(instance["NetworkInterfaces"]), 1)
        self.assertEqual(self.refusal(ec2.delete_volume, **one), (400, "VolumeInUse"))

        change = ec2.modify_volume(**one, Size=20)["VolumeModification"]
        self.assertEqual((change["OriginalSize"], change["TargetSize"]), (10, 20))
        wait_until("resize", lambda: modification()["ModificationState"] == "completed")
        self.assertEqual(volume()["Size"], 20)

        ec2.create_tags(Resources=ids["VolumeIds"], Tags=[{"Key": "a", "Value": ""}])
        ec2.delete_tags(Resources=ids["VolumeIds"], Tags=[{"Key": "test"}])
        self.assertEqual(volume()["Tags"], [{"Key": "a", "Value": ""}])

        self.assertEqual(ec2.detach_volume(**one)["State"], "detaching")
        ec2.get_waiter("volume_available").wait(**ids, WaiterConfig=POLL)
        ec2.delete_volume(**one)
        ec2.get_waiter("volume_deleted").wait(**ids, WaiterConfig=POLL)

    def available(self, volume):
        ids = {"VolumeIds": [volume["VolumeId"]]}
        ec2.get_waiter("volume_available").wait(**ids, WaiterConfig=POLL)
        return ec2.describe_volumes(**ids)["Volumes"][0]

    def test_a_snapshot_is_taken_restored_and_deleted(self):
        source = {"VolumeId": self.available(create("snapped", Encrypted=True))["VolumeId"]}
        tags = [{"ResourceType": "snapshot", "Tags": [{"Key": "test", "Value": "taken"}]}]
        taken = ec2.create_snapshot(**source, TagSpecifications=tags)
        self.assertEqual((taken["State"], taken["VolumeSize"]), ("pending", 10))
        self.assertEqual(
            self.refusal(ec2.create_snapshot, **source),
            (400, "SnapshotCreationPerVolumeRateExceeded"),
        )
        one, ids = {"SnapshotId": taken["SnapshotId"]}, [taken["SnapshotId"]]
        ec2.get_waiter("snapshot_completed").wait(SnapshotIds=ids, WaiterConfig=POLL)
        filters = [{"Name": "tag:test", "Values": ["taken"]}]
        [found] = search("describe_snapshots", "Snapshots[]", OwnerIds=["self"], Filters=filters)
        self.assertEqual((found["StartTime"], found["Progress"]), (taken["StartTime"], "100%"))

        zone = "eu-west-1b"
        fast = ec2.enable_fast_snapshot_restores(SourceSnapshotIds=ids, AvailabilityZones=[zone, "mars-1a"])
        self.assertEqual([item["AvailabilityZone"] for item in fast["Successful"]], [zone])
        [failure] = fast["Unsuccessful"][0]["FastSnapshotRestoreStateErrors"]
        self.assertEqual(failure["Error"]["Code"], "InvalidZone.NotFound")
        restored = create("restored", **one, Size=20, AvailabilityZone=zone)
        self.assertEqual(
            (restored["Size"], restored["Encrypted"], restored["FastRestored"]), (20, True, True)
        )

        ec2.delete_snapshot(**one)
        self.assertEqual(self.refusal(ec2.delete_snapshot, **one), (400, "InvalidSnapshot.NotFound"))

    def test_a_volume_is_copied_and_its_snapshot_locked(self):
        source = self.available(create("copied"))["VolumeId"]
        [copy] = ec2.copy_volumes(SourceVolumeId=source, Size=20, Encrypted=True)["Volumes"]
        copy = self.available(copy)
        self.assertEqual((copy["SourceVolumeId"], copy["AvailabilityZone"], copy["Size"]), (source, ZONE, 20))

        snapshot = ec2.create_snapshot(VolumeId=source)["SnapshotId"]
        until = datetime(2100, 1, 1, tzinfo=UTC)
        lock = ec2.lock_snapshot(
            SnapshotId=snapshot, LockMode="compliance", ExpirationDate=until, CoolOffPeriod=1
        )
        self.assertEqual((lock["LockState"], lock["LockExpiresOn"]), ("compliance-cooloff", until))
        [listed] = ec2.describe_locked_snapshots(SnapshotIds=[snapshot])["Snapshots"]
        self.assertEqual(listed["CoolOffPeriodExpiresOn"], lock["CoolOffPeriodExpiresOn"])
        self.assertEqual(self.refusal(ec2.delete_snapshot, SnapshotId=snapshot), (400, "SnapshotLocked"))
        admin("world", {"do": "delete-snapshot", "snapshot": snapshot})
        self.assertNotIn(snapshot, [found["id"] for found in admin("snapshots")])

    def test_idempotency(self):
        first = create("token", ClientToken="t")["VolumeId"]
        self.assertEqual(create("token", ClientToken="t")["VolumeId"], first)
        self.assertEqual(
            self.refusal(create, "token", ClientToken="t", Size=11),
            (400, "IdempotentParameterMismatch"),
        )
        self.assertEqual(tagged("token"), [first])

    def test_a_lost_reply_is_a_closed_connection_and_its_retry_is_idempotent(self):
        fault = {"action": "CreateVolume", "effect": "lose-reply", "times": 2}
        admin("faults", fault)
        with self.assertRaises(ConnectionClosedError):
            create("lost")
        self.assertEqual(len(tagged("lost")), 1)
        retried = create("retried", via=client(attempts=2))
        self.assertEqual(retried["ResponseMetadata"]["RetryAttempts"], 1)
        self.assertEqual(tagged("retried"), [retried["VolumeId"]])

    def test_a_late_request_and_a_held_reply(self):
        admin("faults", {"effect": {"land-late": "100ms"}, "times": 1})
        with self.assertRaises(ConnectionClosedError):
            create("late")
        wait_until("the late request", lambda: tagged("late"))

        fault = admin("faults", {"action": "CreateVolume", "effect": "hold"})["id"]
        with ThreadPoolExecutor() as pool:
            held = pool.submit(create, "held")
            wait_until("the held request", lambda: tagged("held"))
            caught = {found["id"]: found["caught"] for found in admin("faults")}
            self.assertEqual(caught[fault], 1)
            self.assertFalse(held.done())
            admin(f"faults/{fault}", method="DELETE")
            self.assertEqual([held.result()["VolumeId"]], tagged("held"))

    def test_paging(self):
        made = [create("paged")["VolumeId"] for _ in range(12)]
        pages = ec2.get_paginator("describe_volumes").paginate(
            Filters=[{"Name": "tag:test", "Values": ["paged"]}],
            PaginationConfig={"PageSize": 100},
        )
        self.assertEqual([len(page["Volumes"]) for page in pages], [0, 5, 0, 5, 0, 2])
        self.assertCountEqual(tagged("paged"), made)

    def test_zones_and_instance_types(self):
        zones = ec2.describe_availability_zones()["AvailabilityZones"]
        self.assertEqual(
            [(zone["ZoneName"], zone["ZoneId"], zone["State"]) for zone in zones][:1],
            [(ZONE, "euw1-az1", "available")],
        )
        found = search("describe_instance_types", "InstanceTypes[]")
        types = {kind["InstanceType"]: kind for kind in found}
        self.assertEqual((len(found), len(types)), (12, 12))
        self.assertEqual(types["t2.medium"]["Hypervisor"], "xen")
        self.assertEqual(types["d3.8xlarge"]["EbsInfo"]["MaximumEbsAttachments"], 3)
        self.assertEqual(types["m7i.large"]["EbsInfo"]["AttachmentLimitType"], "dedicated")
        self.assertEqual(len(types["r8gb.48xlarge"]["EbsInfo"]["EbsCards"]), 2)
        self.assertEqual(types["m5d.large"]["InstanceStorageInfo"]["Disks"][0]["Count"], 1)

    def test_throttling(self):
        # The bucket holds 100 calls and gains ten a second.
        call = {"Resources": [INSTANCE], "Tags": [{"Key": "absent"}]}

        def drain():
            for _ in range(2000):
                ec2.delete_tags(**call)

        self.assertEqual(self.refusal(drain), (503, "RequestLimitExceeded"))
        calls = [c for c in admin("calls") if c["action"] == "DeleteTags"]
        self.assertEqual(calls[-1]["outcome"], {"error": "RequestLimitExceeded"})

        admin("faults", {"effect": "throttle", "times": 1})
        reply = client(attempts=2).describe_availability_zones()
        self.assertEqual(reply["ResponseMetadata"]["RetryAttempts"], 1)

    def test_errors(self):
        self.assertEqual(self.refusal(create, "x", DryRun=True), (412, "DryRunOperation"))
        self.assertEqual(
            self.refusal(ec2.describe_volumes, VolumeIds=["vol-00000000"]),
            (400, "InvalidVolume.NotFound"),
        )
        self.assertEqual(self.refusal(ec2.describe_vpcs), (400, "InvalidAction"))
        elsewhere = client(region="us-east-1")
        self.assertEqual(self.refusal(elsewhere.describe_volumes), (401, "AuthFailure"))

        zone = "eu-west-1c"
        admin("world", {"do": "set-capacity", "zone": zone, "volume_type": "gp3", "out": True})
        self.assertEqual(
            self.refusal(create, "x", AvailabilityZone=zone),
            (500, "InsufficientVolumeCapacity"),
        )

    def test_instances_come_and_go_through_the_admin_api(self):
        new = {"zone": "eu-west-1b", "instance_type": "m7i.large"}
        instance = admin("instances", new)["id"]
        waiting = {"InstanceIds": [instance], "WaiterConfig": POLL}
        ec2.get_waiter("instance_running").wait(**waiting)
        admin("world", {"do": "terminate", "instance": instance})
        ec2.get_waiter("instance_terminated").wait(**waiting)
        states = {found["id"]: found["state"] for found in admin("instances")}
        self.assertEqual(states[instance], "terminated")
        with self.assertRaises(urllib.error.HTTPError) as caught:
            admin("instances", {**new, "zone": "mars-1a"})
        self.assertEqual(json.load(caught.exception)["code"], "InvalidZone.NotFound")


if __name__ == "__main__":
    unittest.main()
