"""Makes the .deb, which takes its libraries from Debian."""

import email.utils
import hashlib
import shutil
import string
from pathlib import Path

from licences import built_using, write_licences
from staging import ROOT, dynamic_binaries, files_in, run, set_run_path

TEMPLATES = ROOT / "packaging/debian"

# dpkg insists on the field. The project has no address, and this domain is reserved for that.
MAINTAINER = "Platoon <platoon@platoon.invalid>"


def _follow_debian_layout(usr: Path, version: str) -> None:
    for binary in dynamic_binaries(usr):
        set_run_path(binary)
    # Debian's zsh reads site-functions only under /usr/local.
    for folder in usr.glob("share/zsh/site-functions"):
        folder.rename(folder.with_name("vendor-completions"))

    doc = usr / "share/doc/platoon"
    write_licences(doc / "licences")
    notices = (ROOT / "LICENSE", TEMPLATES / "copyright")
    (doc / "copyright").write_text("".join(notice.read_text() for notice in notices))
    overrides = usr / "share/lintian/overrides"
    overrides.mkdir(parents=True)
    shutil.copyfile(TEMPLATES / "lintian-overrides", overrides / "platoon")
    (doc / "changelog").write_text(
        f"platoon ({version}) unstable; urgency=medium\n\n  * Platoon {version}.\n\n"
        f" -- {MAINTAINER}  {email.utils.formatdate(localtime=True)}\n"
    )
    run("gzip", "-9n", doc / "changelog", *files_in(usr / "share/man"))


def _dependencies(tree: Path) -> str:
    # dpkg-shlibdeps runs only in a source package.
    source = tree.with_name("source")
    (source / "debian").mkdir(parents=True)
    (source / "debian/control").touch()
    # Only those who launch Open MPI need libpmix, and Open MPI brings it.
    binaries = [path for path in dynamic_binaries(tree) if path.name != "platoon-pmix"]
    found = run("dpkg-shlibdeps", "-O", "-xplatoon", f"-S{tree}", *binaries, cwd=source)
    return found.strip().removeprefix("shlibs:Depends=")


def make_deb(tree: Path, version: str, output: Path) -> Path:
    """`tree` holds an installed prefix as usr, and is changed."""
    _follow_debian_layout(tree / "usr", version)
    contents = files_in(tree)
    sums = (f"{hashlib.md5(p.read_bytes()).hexdigest()}  {p.relative_to(tree)}\n" for p in contents)

    control = tree / "DEBIAN"
    control.mkdir()
    (control / "md5sums").write_text("".join(sums))
    (control / "triggers").write_text("activate-noawait ldconfig\n")
    (control / "shlibs").write_text(f"libplatoon 0 platoon (>= {version})\n")
    architecture = run("dpkg", "--print-architecture").strip()
    (control / "control").write_text(
        string.Template((TEMPLATES / "control.in").read_text()).substitute(
            depends=_dependencies(tree),
            version=version,
            architecture=architecture,
            maintainer=MAINTAINER,
            size=sum(path.stat().st_size // 1024 + 1 for path in contents),
            built_using=built_using(),
        )
    )
    deb = output / f"platoon_{version}_{architecture}.deb"
    run("dpkg-deb", "--root-owner-group", "--build", tree, deb)
    return deb
