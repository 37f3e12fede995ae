from tools.policy import judge
from tools.policy.rules import Call, Policy, Risk


def shell(command, **more):
    return Call("code.shell", "code_shell", Risk.DANGEROUS, command=command, **more)


def read(path):
    return Call("file.read", "file_read", Risk.SAFE, reads=(path,))


def write(path):
    return Call("file.write", "file_write", Risk.MEDIUM, writes=(path,))


def delete(path):
    return Call("file.delete", "file_write", Risk.DANGEROUS, writes=(path,), removes=(path,))


def get(url):
    return Call("net.http", "http_request", Risk.SAFE, urls=(url,))


PYTHON = Call("code.python", "code_python", Risk.MEDIUM)


def policy(**fields):
    return Policy(**{name: tuple(value) if isinstance(value, list) else value for name, value in fields.items()})


def outcome(call, **fields):
    return judge(policy(**fields), call).outcome


def rules(call, **fields):
    return [reason.rule for reason in judge(policy(**fields), call).reasons]
