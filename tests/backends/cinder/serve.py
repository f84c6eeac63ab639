"""Runs Cinder's API, scheduler and volume service in one process, which its in-memory RPC transport needs.

Usage: serve.py STATE_DIR KEYSTONE_URL PASSWORD. It prints `listening on PORT` once it serves.
"""

import shutil
import sys
import time
from configparser import ConfigParser
from pathlib import Path

from cinder import monkey_patch, objects

monkey_patch.patch()
objects.register_all()

# These may be imported only after the two calls above.
from cinder import coordination, rpc, service
from cinder.common import config
from cinder.tests.fake_driver import FakeLoggingVolumeDriver
from oslo_log import log

INSTALLED = Path(sys.prefix)
BACKEND = "fake"


class SharingDriver(FakeLoggingVolumeDriver):
    """Cinder's driver for tests, which stores nothing. Like the LVM driver under it, it offers multi-attach."""

    def _update_volume_stats(self) -> None:
        super()._update_volume_stats()
        self._stats["pools"][0]["multiattach"] = True


def settings(state: Path, keystone: str, password: str) -> dict[str, dict[str, object]]:
    login = {
        "auth_type": "password",
        "auth_url": keystone,
        "username": "admin",
        "password": f'"{password}"',
        "user_domain_id": "default",
        "project_name": "simulated",
        "project_domain_id": "default",
        "interface": "public",
    }
    return {
        "DEFAULT": {
            "host": "test",
            "my_ip": "127.0.0.1",
            "osapi_volume_listen": "127.0.0.1",
            "osapi_volume_listen_port": 0,
            "osapi_max_limit": 2,
            "transport_url": "fake:/",
            "state_path": state,
            "api_paste_config": INSTALLED / "etc/cinder/api-paste.ini",
            "resource_query_filters_file": INSTALLED / "etc/cinder/resource_filters.json",
            "glance_api_servers": f"{keystone}/no-glance",
            "scheduler_driver_init_wait_time": 1,
            "enabled_backends": BACKEND,
        },
        BACKEND: {
            "volume_driver": f"{__name__}.{SharingDriver.__name__}",
            "target_helper": "fake",
            "target_ip_address": "127.0.0.1",
        },
        "database": {"connection": f"sqlite:///{state}/cinder.db", "sqlite_synchronous": False},
        "oslo_concurrency": {"lock_path": state},
        "keystone_authtoken": {
            **login,
            "www_authenticate_uri": keystone,
            "service_token_roles_required": True,
        },
        "nova": login,
    }


def main(state: Path, keystone: str, password: str) -> None:
    shutil.copy(INSTALLED / "empty.db", state / "cinder.db")
    # Unlike Python's parser, Cinder's does not spread [DEFAULT] over the other sections.
    conf = ConfigParser(default_section="unused", interpolation=None)
    conf.read_dict(settings(state, keystone, password))
    with (state / "cinder.conf").open("w") as file:
        conf.write(file)
    config.CONF(["--config-file", file.name], project="cinder")
    log.setup(config.CONF, "cinder")
    rpc.init(config.CONF)
    coordination.COORDINATOR.start()

    api = service.WSGIService("osapi_volume")
    service.Service.create(binary="cinder-scheduler").start()
    service.Service.create(binary="cinder-volume", host=f"test@{BACKEND}", service_name=BACKEND).start()
    api.start()
    print(f"listening on {api.port}", flush=True)
    while True:
        time.sleep(3600)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3])
