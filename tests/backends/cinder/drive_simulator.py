"""OpenStack's own clients take a volume through its life in the simulator.

Usage: drive_simulator.py KEYSTONE_URL PASSWORD. The simulator has one server, in az1, and pages of two.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

from cinderclient import client as cinder_client
from cinderclient import exceptions as cinder_errors
from keystoneauth1 import exceptions as keystone_errors
from keystoneauth1.identity import v3
from keystoneauth1.session import Session
from novaclient import client as nova_client
from novaclient import exceptions as nova_errors


def session(url: str, password: str) -> Session:
    names = {"username": "hawser", "project_name": "simulated"}
    return Session(
        v3.Password(url, password=password, user_domain_name="Default", project_domain_id="default", **names)
    )


def reaches(manager: Any, resource: Any, status: str) -> Any:
    while (now := manager.get(resource.id)).status != status:
        assert "error" not in now.status, now
        time.sleep(0.02)
    return now


def refuses(error: type[Exception], call: Callable[..., object], *arguments: object) -> None:
    try:
        call(*arguments)
    except error:
        return
    raise AssertionError(f"{call.__name__}{arguments} did not raise {error.__name__}")


def main(url: str, password: str) -> None:
    refuses(keystone_errors.Unauthorized, session(url, "wrong").get_token)
    shared = session(url, password)
    cinder, old_cinder = (cinder_client.Client(version, session=shared) for version in ("3.42", "3.0"))
    nova, volumes, snapshots = (
        nova_client.Client("2.60", session=shared),
        cinder.volumes,
        cinder.volume_snapshots,
    )
    assert [zone.zoneName for zone in cinder.availability_zones.list()] == ["az1", "az2", "az3"]

    made = [
        volumes.create(1, name=f"data-{n}", availability_zone="az1", metadata={"a/b": "c"}) for n in range(4)
    ]
    assert sorted(volume.id for volume in volumes.list()) == sorted(volume.id for volume in made)
    (volume,) = volumes.list(search_opts={"name": "data-0"})
    assert reaches(volumes, volume, "available").metadata == {"a/b": "c"}

    (server,) = nova.servers.list()
    assert nova.volumes.create_server_volume(server.id, volume.id).device == "/dev/vdb"
    refuses(nova_errors.BadRequest, nova.volumes.create_server_volume, server.id, volume.id)
    assert [held.instance for held in cinder.attachments.list(search_opts={"volume_id": volume.id})] == [
        server.id
    ]
    assert reaches(volumes, volume, "in-use").attachments[0]["server_id"] == server.id
    assert nova.servers.get(server.id).to_dict()["os-extended-volumes:volumes_attached"] == [
        {"id": volume.id}
    ]

    refuses(cinder_errors.BadRequest, old_cinder.volumes.extend, volume, 2)
    volumes.extend(volume, 2)
    assert reaches(volumes, volume, "in-use").size == 2
    refuses(cinder_errors.BadRequest, snapshots.create, volume.id)
    snapshot = reaches(snapshots, snapshots.create(volume.id, force=True, name="copy"), "available")
    assert (
        reaches(volumes, volumes.create(3, snapshot_id=snapshot.id), "available").snapshot_id == snapshot.id
    )

    nova.volumes.delete_server_volume(server.id, volume.id)
    assert reaches(volumes, volume, "available").attachments == []
    refuses(cinder_errors.BadRequest, volumes.delete, volume)
    snapshots.delete(snapshot)
    refuses(cinder_errors.NotFound, reaches, snapshots, snapshot, "gone")
    volumes.delete(volume)
    refuses(cinder_errors.NotFound, reaches, volumes, volume, "gone")
    assert cinder.messages.list() == []


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])
