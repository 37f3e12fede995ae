import io
import zipfile


def skill_text(name, description="Use it for reports.", more="", body="Do it well."):
    return f"---\nname: {name}\ndescription: {description}\n{more}\n---\n{body}\n"


def drop(place, name, files=None, **parts):
    for path, content in ({"SKILL.md": skill_text(name, **parts)} | (files or {})).items():
        file = place / name / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return place / name


def zipped(files):
    with zipfile.ZipFile(stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path, content in files.items():
            archive.writestr(path, content)
    stream.seek(0)
    return stream
