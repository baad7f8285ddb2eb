"""`ShardedJob`, under the real manager."""

from support.toys import configure, signs

RECIPE = """
    from dimflow.jobs.base import ShardedJob

    class Squares(ShardedJob):
        def __init__(self, *, shards=1):
            self.shards, self.out = shards, self.output_path("out")

        def write_part(self, part, shard, shards):
            assert not (shard == 1 and os.path.exists(base("broken")))
            sign("ran", f"{shard}/{shards}")
            write(part, " ".join(str(number**2) for number in range(shard, 5, shards)))

        def merge_parts(self, parts):
            write(self.out, sorted(int(word) for part in parts for word in read(part).split()))
"""


def test_a_job_keeps_the_number_of_shards_with_which_it_began(setup):
    setup.write("broken", "")
    configure(setup, RECIPE, a="Squares(shards=3)")
    setup.run(status=1)
    for name in ("broken", "alias/a/error.run_shard.2", "alias/a/log.run_shard.2"):
        (setup.path / name).unlink()
    configure(setup, RECIPE, a="Squares(shards=1)")
    setup.run()
    assert setup.read("output/a") == "[0, 1, 4, 9, 16]"
    assert sorted(signs(setup, "ran")) == ["0/3", "1/3", "2/3"]
