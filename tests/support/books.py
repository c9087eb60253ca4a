"""Write small EPUBs, and read audiobooks as a player does."""

import io
import re
import zipfile

import av
import numpy as np

_CONTAINER = """<container xmlns="urn:oasis:names:tc:opendocument:xmlns:container"><rootfiles>
<rootfile full-path="OPS/book.opf"/></rootfiles></container>"""
_PACKAGE = """<package xmlns="http://www.idpf.org/2007/opf" xmlns:opf="http://www.idpf.org/2007/opf"
xmlns:dc="http://purl.org/dc/elements/1.1/"><metadata>{metadata}</metadata>
<manifest>{manifest}</manifest><spine>{spine}</spine></package>"""
METADATA = """<dc:title>The Ferry</dc:title><dc:language>en-US</dc:language>
<dc:creator id="a">The Pilot</dc:creator><dc:creator opf:role="ill">The Painter</dc:creator>"""


def picture(codec="png"):
    context = av.CodecContext.create(codec, "w")
    context.width, context.height, context.time_base = 48, 32, 1
    context.pix_fmt = {"png": "rgb24", "mjpeg": "yuvj420p"}[codec]
    frame = av.VideoFrame.from_ndarray(np.full((32, 48, 3), 90, np.uint8), "rgb24")
    return b"".join(map(bytes, [*context.encode(frame), *context.encode(None)]))


def page(body):
    return (
        '<?xml version="1.0" encoding="utf-8"?><html xmlns="http://www.w3.org/1999/xhtml">'
        f"<head><title/></head><body>{body}</body></html>"
    )


def epub(
    pages, contents=(), *, version=3, metadata=METADATA, files=None, method=zipfile.ZIP_DEFLATED
):
    """`pages` maps names to bodies. `contents` has (title, href, children) for each entry."""
    manifest = "".join(f'<item id="{name}" href="{name.replace(" ", "%20")}"/>' for name in pages)
    spine = "".join(
        f'<itemref idref="{name}" linear="{"no" if "aside" in name else "yes"}"/>' for name in pages
    )
    members = {f"OPS/{name}": page(body) for name, body in pages.items()}
    members["OPS/art/cover.png"] = picture()
    if version == 3:
        manifest += '<item id="nav" href="nav.xhtml" properties="nav"/>'
        manifest += '<item id="art" href="art/cover.png" properties="cover-image"/>'
        members["OPS/nav.xhtml"] = page(f'<nav epub:type="toc">{_nav(contents)}</nav>')
    else:
        manifest += '<item id="ncx" href="toc.ncx" media-type="application/x-dtbncx+xml"/>'
        manifest += '<item id="art" href="art/cover.png"/>'
        metadata += '<meta name="cover" content="art"/>'
        members["OPS/toc.ncx"] = f'<ncx xmlns="urn:ncx"><navMap>{_ncx(contents)}</navMap></ncx>'
    members["META-INF/container.xml"] = _CONTAINER
    members["OPS/book.opf"] = _PACKAGE.format(metadata=metadata, manifest=manifest, spine=spine)
    with zipfile.ZipFile(data := io.BytesIO(), "w", method) as archive:
        for name, content in (members | (files or {})).items():
            if content is not None:
                archive.writestr(zipfile.ZipInfo(name), content, method)
    return data.getvalue()


def _nav(entries):
    items = (f'<li><a href="{href}">{title}</a>{_nav(rest)}</li>' for title, href, *rest in entries)
    return f"<ol>{''.join(items)}</ol>"


def _ncx(entries):
    return "".join(
        f'<navPoint><navLabel><text>{title}</text></navLabel><content src="{href}"/>'
        f"{_ncx(rest)}</navPoint>"
        for title, href, *rest in entries
    )


def samples_of(path):
    with av.open(str(path)) as file:
        return np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])


def chapters_of(path):
    """Return each chapter's title, start and end."""
    with av.open(str(path)) as file:
        return [
            (x["metadata"]["title"], *(float(x[at] * x["time_base"]) for at in ("start", "end")))
            for x in file.chapters()
        ]


def cues_of(path):
    """Return each cue's text, start and end, from SRT or WebVTT."""

    def seconds(stamp):
        hours, minutes, rest = stamp.replace(",", ".").split(":")
        return int(hours) * 3600 + int(minutes) * 60 + float(rest)

    found = re.findall(r"(\S+) --> (\S+)\n(.+?)\n\n", path.read_text("utf-8"), re.DOTALL)
    return [(" ".join(text.split()), seconds(start), seconds(end)) for start, end, text in found]
