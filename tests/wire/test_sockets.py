import shutil
from contextlib import closing

from mynah_cluster.host.cleanup import temporary_folder
from mynah_cluster.wire import keys
from mynah_cluster.wire.messages import Join, Ping
from mynah_cluster.wire.sockets import Link, RouterSocket
from tests.support.cluster import eventually
from tests.support.hosts import free_port


def test_a_deleted_socket_takes_new_peers_without_keys_and_keeps_its_old_ones(tmp_path):
    secret = keys.read(keys.create(tmp_path, "router")[1], "secret")

    def peer_of(link):
        link.keep_alive()
        return next((peer for peer, _ in list(router.receive())), None)

    with temporary_folder("/tmp") as folder:
        ipc, tcp = f"ipc://{folder}/router", f"tcp://127.0.0.1:{free_port()}"
        router = RouterSocket(keys.BindAddress((ipc, tcp), secret, str(tmp_path)))
        with closing(router), closing(Link(keys.Endpoint(ipc), Join("old", 0))) as old:
            first = eventually(lambda: peer_of(old))
            shutil.rmtree(folder)
            router.restore_files()
            with closing(Link(keys.Endpoint(ipc), Join("new", 0))) as new:
                eventually(lambda: peer_of(new) not in (None, first), seconds=30)
            assert folder.stat().st_mode & 0o077 == 0
            assert router.send(first, Ping())
        router._authenticator.stop()
