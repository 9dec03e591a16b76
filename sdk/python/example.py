import kosa8

with kosa8.Client().create() as box:
    box.write_file("/tmp/answer.py", "print(6 * 7)")
    box.checkpoint()
    box.run("rm /tmp/answer.py")
    box.rewind()
    for clone in box.fork(2):
        print(clone.run(["python3", "/tmp/answer.py"]).text, end="")
