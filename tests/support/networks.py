"""More networks, and firewalls, for test hosts."""

import subprocess
from collections.abc import Iterable

from support.hosts import Cluster, Host, run


def add_network(cluster: Cluster, number: int, hosts: Iterable[Host], megabits: int = 0) -> None:
    """Joins `hosts` by 10.NUMBER.0.0/24, each under another interface name. The launcher is not."""
    bridge = f"bridge{number}"
    run("ip", "link", "add", bridge, "up", "type", "bridge")
    cluster.links.append(bridge)
    for place, host in enumerate(hosts, 1):
        link, name = f"veth{number}x{place}", f"net{number}p{place}"
        peer = ["peer", "name", name, "netns", host.sshd.pid]
        run("ip", "link", "add", link, "master", bridge, "up", "type", "veth", *peer)
        cluster.links.append(link)
        host.run("ip", "address", "add", f"10.{number}.0.{place}/24", "dev", name)
        host.run("ip", "link", "set", name, "up")
        if megabits:
            host.replace(f"/sys/class/net/{name}/speed", f"{megabits}\n")


def add_docker_bridge(host: Host) -> None:
    host.run("ip", "link", "add", "docker0", "up", "type", "bridge")
    host.run("ip", "address", "add", "172.17.0.1/16", "dev", "docker0")


def know_own_name_as_loopback(host: Host) -> None:
    """As on a stock Debian or Ubuntu."""
    host.replace("/etc/hosts", f"127.0.0.1 localhost\n127.0.1.1 {host.name}\n")


def add_ipv6_only(cluster: Cluster, *names: str) -> list[Host]:
    """Starts hosts whose one address is in fd77::/64."""
    hosts = cluster.add(*names, sshd_options="AddressFamily inet6")
    run("ip", "address", "add", "fd77::1/64", "dev", "bridge0", "nodad")
    for number, host in enumerate(hosts, 2):
        address = f"fd77::{number}"
        host.run("ip", "-4", "address", "flush", "dev", "eth0")
        host.run("ip", "address", "add", f"{address}/64", "dev", "eth0", "nodad")
        for known in (cluster.folder / "hosts", cluster.ssh / "known_hosts"):
            known.write_text(known.read_text().replace(host.address, address))
        host.address = address
    return hosts


def firewall(host: Host, *rules: str, hook: str = "input") -> None:
    """Applies nftables rules to the first packet of each TCP connection."""
    lines = "".join(f"tcp flags & (syn | ack) == syn {rule};" for rule in rules)
    table = f"table inet test {{ chain {hook} {{ type filter hook {hook} priority 0; {lines} }}; }}"
    subprocess.run(host.command("nft", "-f", "-"), input=table + "\n", text=True, check=True)


def fix_neighbours(cluster: Cluster) -> None:
    """Spares many hosts ARP, whose one table of 1,024 entries all namespaces share."""
    hosts = list(cluster.hosts.values())
    macs = {host.address: host.run("cat", "/sys/class/net/eth0/address").strip() for host in hosts}
    macs[cluster.address] = cluster.mac
    batch = "".join(f"neighbour replace {ip} lladdr {mac} dev DEV\n" for ip, mac in macs.items())
    for words, device in [([], "bridge0"), *((host.command(), "eth0") for host in hosts)]:
        given = batch.replace("DEV", device)
        subprocess.run([*words, "ip", "-batch", "-"], input=given, text=True, check=True)


def reset_connections(host: Host) -> None:
    """Has both ends of each connection between `host` and the launcher's host get a reset, at their
    next packet."""
    _filter_connections(host, "tcp flags & rst == 0 reject with tcp reset")


def silence_connections(host: Host) -> None:
    """Drops every further packet of the connections that `host` has with the launcher's host."""
    _filter_connections(host, "drop")


def _filter_connections(host: Host, action: str) -> None:
    table = host.run("ss", "-Htn", "state", "established", "dst", Cluster.address)
    script = "add table inet faults\n"
    for hook, near, far in ("input", "dport", "sport"), ("output", "sport", "dport"):
        script += f"add chain inet faults {hook} {{ type filter hook {hook} priority 0; }}\n"
        for row in table.splitlines():
            own, other = (address.rpartition(":")[2] for address in row.split()[2:4])
            script += f"add rule inet faults {hook} tcp {near} {own} tcp {far} {other} {action}\n"
    subprocess.run(host.command("nft", "-f", "-"), input=script, text=True, check=True)
