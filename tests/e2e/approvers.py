"""A home under a signed policy, with people who ask and approve."""

import json

PEOPLE = ["me", "first", "second"]


class Office:
    """`me` asks. `first` and `second` approve. `me` and `first` have a second key, NAME2."""

    def __init__(self, kosa8, folder):
        self.kosa8, self.folder, self.serial, self.requests = kosa8, folder, 0, 0
        kinds = {"first": "p256", "second": "p384"}
        for name in ["root", "me2", "first2", *PEOPLE]:
            kosa8("key", "new", folder / name, "--type", kinds.get(name, "ed25519"))
        self.install()

    def install(self, people=PEOPLE, **fields):
        self.serial += 1
        policy = {"version": 1, "serial": self.serial, "people": []}
        policy |= {"approvals": {"destructive": 2, "escalating": 1}} | fields
        for name in people:
            keys = [path.read_text() for path in sorted(self.folder.glob(f"{name}*.pub"))]
            policy["people"] += [{"email": f"{name}@example.test", "approver": True, "keys": keys}]
        path = self.folder / "policy.json"
        path.write_text(json.dumps(policy, indent=1))
        self.kosa8("policy", "sign", path, "--key", self.folder / "root")
        self.kosa8("policy", "install", path, "--trust", self.folder / "root.pub")

    def run(self, command, *flags, **options):
        """Puts `flags` before the command's `--`, if it has one."""
        at = command.index("--") if "--" in command else len(command)
        return self.kosa8(*command[:at], *flags, *command[at:], **options)

    def ask(self, *command, **options):
        self.requests += 1
        path = self.folder / f"{self.requests}.request"
        self.run(command, "--request-approval", path, "--key", self.folder / "me", **options)
        return path

    def sign(self, request, *names):
        for name in names:
            self.kosa8("approval", "sign", request, "--key", self.folder / name, "-y")

    def grant(self, request):
        self.sign(request, "first", "second")
        return self.kosa8("approval", "submit", request).stdout.strip()

    def approve(self, *command, **options):
        """Returns the ID of an approval for that command."""
        return self.grant(self.ask(*command, **options))

    def do(self, *command, **options):
        return self.run(command, "--approval", self.approve(*command, **options), **options)

    def log(self, action=None):
        lines = (self.kosa8.home / "audit/audit.jsonl").read_text().splitlines()
        return [entry for entry in map(json.loads, lines) if action in (None, entry["action"])]

    def names(self):
        return self.kosa8("ls", "-q").stdout.split()
