"""Input past each limit, for the tests to see refused and the benchmark to time."""

import bz2
import functools
import io
import shutil
import struct
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import lz4.frame
from helpers import robot, stack
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore
from urdf_text import chain, joint, link

from robot_dynamics.models.model import model
from robot_dynamics.multibody.reading.urdf import read_urdf
from robot_dynamics.multibody.tree import Tree
from robot_dynamics.planning.planar.path_file import read_path
from robot_dynamics.planning.planar.segments import drivable_segments
from robot_dynamics.recording.mcap_records import ENDING
from robot_dynamics.recording.readers.reading import read_recording
from robot_dynamics.recording.readers.unpacking import zstd
from robot_dynamics.results.log import Log


class Case(NamedTuple):
    file: str
    content: Callable[[], str | bytes]
    message: str
    size: int = 0  # To which it is padded with zeros, which take no room on disk.


def write(folder, case):
    content = case.content()
    with (folder / case.file).open("wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
        file.truncate(case.size or None)
    return folder / case.file


def reader(path):
    """Return what reads a file of this name."""
    if path.suffix == ".yaml":
        return lambda: stack(None, path)
    if path.suffix == ".urdf":
        return lambda: Tree(read_urdf(path), False, 9.81)
    if path.suffix == ".npz":
        shutil.copy(
            next(Path(__file__).parent.glob("promised/version1/**/result.json")), path.parent
        )
        return lambda: Log.load(path.parent)
    if path.name == "path.csv":
        return lambda: drivable_segments(read_path(str(path), False, 0.1), model("unicycle"), 0.05)
    return functools.partial(read_recording, path, robot())


def scenario(message, text, model="unicycle"):
    return Case("s.yaml", lambda: f"model: {model}\n{text}", message)


def urdf(message, body, above=""):
    return Case("r.urdf", lambda: f'{above}<robot name="r">{body()}</robot>', message)


def path(message, rows):
    return Case("path.csv", lambda: f"x,y\n{rows()}", message)


def tenfold(first, further):
    """Nine levels, each of which uses the one before ten times."""
    return first + "".join(further(i + 1, i) for i in range(9))


def macro(name, body, params=""):
    return f'<xacro:macro name="{name}" params="{params}">{body}</xacro:macro>'


def zeros(pack):
    """Ten gigabytes. Frames that follow each other unpack as one."""
    return pack(bytes(10**7)) * 1000


def mcap(kind, packed):
    """One chunk, which claims to be small."""

    def record(code, *parts):
        return struct.pack("<BQ", code, sum(map(len, parts))) + b"".join(parts)

    def text(value):
        return struct.pack("<I", len(value)) + value

    sizes = struct.pack("<QQQI", 0, 0, 1000, 0), text(kind), struct.pack("<Q", len(packed))
    return ENDING[-8:] + record(1, text(b"ros2"), text(b"")) + record(6, *sizes, packed) + ENDING


def npz():
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("time.npy", bytes(30_000_000))
    return file.getvalue()


def ros1_bag():
    class File:
        def exists(self):
            return False

        def open(self, _):
            return kept

    class Kept(io.BytesIO):
        def close(self):
            pass

    kept, writer = Kept(), rosbag1.Writer("unused.bag")
    writer.path = File()
    writer.set_compression(rosbag1.Writer.CompressionFormat.BZ2)
    writer.compressor = lambda _: zeros(bz2.compress)
    with writer:
        types = get_typestore(Stores.ROS1_NOETIC)
        writer.write(writer.add_connection("/imu", "sensor_msgs/msg/Imu", typestore=types), 1, b"0")
    return kept.getvalue()


ALIASES = tenfold("a0: &a0 [1]\n", lambda i, j: f"a{i}: &a{i} [{f'*a{j}, ' * 10}]\n")
ENTITIES = tenfold('<!ENTITY e0 "ha">', lambda i, j: f'<!ENTITY e{i} "{f"&e{j};" * 10}">')
MACROS = tenfold(macro("m0", "<a/>"), lambda i, j: macro(f"m{i}", f"<xacro:m{j}/>" * 10))
PROPERTY = '<xacro:property name="p{}" value="{}"/>'
PROPERTIES = tenfold(PROPERTY.format(0, "ha"), lambda i, j: PROPERTY.format(i, f"${{p{j}}}" * 10))
FORK = macro("f", '<xacro:if value="${n}">' + '<xacro:f n="${n - 1}"/>' * 2 + "</xacro:if>", "n")
BLOCKS = macro("b", "<a>" + '<xacro:insert_block name="x"/>' * 10 + "</a>", "*x")
MIMIC = link("m") + joint("m", "l0", "m", extra='<mimic joint="j1"/>')
OBSTACLES = "obstacles: [" + "{center: [5, 5], radius: 1}, " * 1000 + "]"
WIDE = "{type: double_integrator, dimensions: 100}"
CHUNK = "a chunk or message unpacks to more than the limit"

CASES = {
    "a scenario of 10 GB": Case("s.yaml", lambda: "", "limit of 1 MB", 10**10),
    "400,000 YAML values": scenario("100,000 values", f"a: [{'1,' * 400_000}]"),
    "YAML 400,000 levels deep": scenario("nested deeper", f"a: {'[' * 400_000}"),
    "a YAML alias bomb": scenario("aliases expanded", ALIASES),
    "aliases of a long text": scenario("1 MB", f"a: &a {'x' * 10**5}\nb: [{'*a, ' * 50_000}]"),
    "a billion robots": scenario("give 1 to 200", "robots: 1000000000"),
    "10 hours of 200 robots": scenario("duration × plant.rate ×", "robots: 200\nduration: 36000"),
    "10 hours logged at 1 kHz": scenario(
        "plant.truth_rate is 36,000,000", "duration: 36000\nplant: {truth_rate: 1000}"
    ),
    "200 robots with 200,000 particles": scenario(
        "particles × robots", "robots: 200\nestimator: {type: particle, particles: 200000}"
    ),
    "200 horizons of 1,000 steps": scenario(
        "steps × robots", "robots: 200\ncontroller: {type: mpc, steps: 1000}"
    ),
    "1,000 obstacles at 1,000 steps": scenario(
        "obstacles × controller.steps", f"{OBSTACLES}\ncontroller: {{type: mpc, steps: 1000}}"
    ),
    "12,000 events": scenario("number of events", f"events: [{'{at: 1, shift: {a: 1}},' * 12000}]"),
    "10 hours of 200 states": scenario("truth_rate × states", "duration: 36000", WIDE),
    "1,000 steps of 200 states": scenario("states²", "controller: {type: mpc, steps: 1000}", WIDE),
    "200,000 particles of 200 states": scenario(
        "particles × states", "estimator: {type: particle, particles: 200000}", WIDE
    ),
    "a compressed log.npz": Case("log.npz", npz, "20 times its size"),
    "a URDF of 10 GB": Case("r.urdf", lambda: "", "limit of 20 MB", 10**10),
    "4 million XML elements": urdf("more elements", lambda: "<a/>" * 4_000_000),
    "XML 100,000 levels deep": urdf("nested deeper", lambda: "<a>" * 100_000),
    "an XML entity bomb": urdf("entity 'e0'", lambda: "&e9;", f"<!DOCTYPE robot [{ENTITIES}]>"),
    "an XML default for 100,000 elements": urdf(
        "ATTLIST",
        lambda: "<a/>" * 10**5,
        f'<!DOCTYPE robot [<!ATTLIST a b CDATA "{"x" * 10**6}">]>',
    ),
    "25,001 links": urdf("has 25,001 links", lambda: "".join(chain(25_000))),
    "2,001 joints with a mimic": urdf("a mimic joint", lambda: "".join(chain(2000)) + MIMIC),
    "a xacro macro bomb": urdf("expand past the limit", lambda: f"{MACROS}<xacro:m9/>"),
    "a macro that calls itself twice": urdf("expand past", lambda: f'{FORK}<xacro:f n="40"/>'),
    "a xacro block bomb": urdf(
        "expand past", lambda: BLOCKS + "<xacro:b>" * 9 + "<a/>" + "</xacro:b>" * 9
    ),
    "a xacro property bomb": urdf("expand past", lambda: PROPERTIES + '<link name="${p9}"/>'),
    "a xacro file that includes itself": urdf(
        "includes itself", lambda: '<xacro:include filename="r.urdf"/>'
    ),
    "an endless xacro expression": urdf("for an expression", lambda: '<link name="${9**9**9}"/>'),
    "a xacro expression of 10 GB": urdf("400 MB", lambda: "<link name=\"${'x' * 10**10}\"/>"),
    "a path file of 10 GB": Case("path.csv", lambda: "", "limit of 50 MB", 10**10),
    "a path of 10 million lines": path("more lines", lambda: "1,2\n" * 10**7),
    "a path of 10 million columns": path("10,000 columns", lambda: "1," * 10**7),
    "a path that doubles back 20,000 times": path("doubles back", lambda: "0,0\n9,0\n" * 10**4),
    "a path of 10,000 km": path("km long", lambda: "0,0\n1e7,0\n"),
    "a log of 100 GB": Case(
        "log.csv", lambda: "t,gx\n" + "0.001,1\n" * 300_000, "more values than", 10**11
    ),
    "a log without line ends": Case("log.csv", lambda: "1," * 10**7, "a line longer"),
    "a zstd bomb in a bag": Case("b.mcap", lambda: mcap(b"zstd", zeros(zstd.compress)), CHUNK),
    "an LZ4 bomb in a bag": Case("b.mcap", lambda: mcap(b"lz4", zeros(lz4.frame.compress)), CHUNK),
    "a bzip2 bomb in a ROS 1 bag": Case("b.bag", ros1_bag, CHUNK),
    "a zstd bomb as a bag": Case("b.db3.zstd", lambda: zeros(zstd.compress), "1,000 times"),
}
