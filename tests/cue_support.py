"""Subtitle and annotation files for tests. A cue is `(start, end, text)`."""


def clock(seconds, mark=","):
    ms = round(seconds * 1000)
    return f"{ms // 3600000:02}:{ms // 60000 % 60:02}:{ms // 1000 % 60:02}{mark}{ms % 1000:03}"


def srt(cues):
    return "".join(f"{n}\n{clock(a)} --> {clock(b)}\n{text}\n\n" for n, (a, b, text) in enumerate(cues, 1))


def vtt(cues):
    return "WEBVTT\n\n" + "".join(f"{clock(a, '.')} --> {clock(b, '.')}\n{text}\n\n" for a, b, text in cues)


def textgrid(tiers, short=False):
    """`tiers` has the cues of each tier by its name."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', ""]

    def value(label, value):
        spelt = '"' + value.replace('"', '""') + '"' if isinstance(value, str) else value
        lines.append(f"{spelt}" if short else f"    {label} = {spelt} ")

    def heading(text):
        lines.extend([] if short else [text])

    value("xmin", 0)
    value("xmax", 10)
    lines.append("<exists>" if short else "tiers? <exists> ")
    value("size", len(tiers))
    heading("item []: ")
    for number, (name, cues) in enumerate(tiers.items(), 1):
        are_points = any(len(cue) == 2 for cue in cues)
        heading(f"    item [{number}]:")
        value("class", "TextTier" if are_points else "IntervalTier")
        for label, given in [("name", name), ("xmin", 0), ("xmax", 10), ("intervals: size", len(cues))]:
            value(label, given)
        for index, cue in enumerate(cues, 1):
            heading(f"        intervals [{index}]:")
            for label, given in zip(
                ["number", "mark"] if are_points else ["xmin", "xmax", "text"], cue, strict=True
            ):
                value(label, given)
    return "\n".join(lines) + "\n"
