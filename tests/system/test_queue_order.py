"""The queue's order in cases where it sees only a part of what has happened."""

from support.launcher import wait_until


def waits_for(user, job):
    return user.ps(job)["waits_for"] or ""


def test_a_rerun_waits_until_the_lost_jobs_workers_have_saved(lab):
    lab.equip(h1=2)
    script = """
    trap 'until [ -e "$0/saved" ]; do sleep 0.02; done; exit 1' TERM
    echo "train $(hostname) $PLATOON_DEVICE $PLATOON_JOB_ID" >>"$0/starts"
    sleep 100 & wait
    """
    lost = lab.succeed("submit", "--grace=100", "--", "sh", "-c", script, lab.board).out.strip()
    lab.places("train")
    lab.kill_queues()
    lab.wait_for_state(lost, "lost")
    again = lab.succeed("rerun", lost).out.strip()
    lab.submit("later")
    lab.places("later")
    assert waits_for(lab, again) == "the workers of the job that it repeats to stop"
    (lab.board / "saved").touch()
    lab.places("train", 2)


def test_a_job_keeps_its_place_before_one_that_has_another_link_to_the_host(lab):
    lab.equip(h1=2)
    lab.submit("first")
    lab.places("first")
    lab.submit("large", "--gpus=2")
    small = lab.submit("small", "--host-timeout=77")
    lab.submit("probe", "--cpu")
    lab.places("probe")
    assert "behind root's job large" in waits_for(lab, small)
    lab.end("first")
    lab.places("large", 2)
    assert "small" not in lab.started()


def test_a_job_passes_any_number_that_wait_for_another_gpu(lab):
    lab.equip(head=2)
    for number in range(20):
        last = lab.submit(f"j{number}", "-D", "cuda0")
    lab.submit("other", "-D", "cuda1")
    lab.places("other")
    assert "1 free GPU, behind" in waits_for(lab, last)
    for number in range(20):
        lab.end(f"j{number}")
    wait_until(lambda: len(lab.started()) == 21)
    assert [name for name in lab.started() if name != "other"] == [f"j{n}" for n in range(20)]
