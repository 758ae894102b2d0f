from functools import partial

from lexloom_jobs.engines.shuffle import TO_DRIVER, run_shuffle_in_process


def send_numbers(numbers, payloads):
    yield TO_DRIVER, f"sent {len(numbers)}"
    yield from ((number % 2, number) for number in numbers)


def report_payloads(payloads):
    yield TO_DRIVER, str(payloads)


def test_tasks_receive_payloads_in_the_order_of_their_senders():
    rounds = [[partial(send_numbers, [4, 1, 2]), partial(send_numbers, [0])], [report_payloads] * 3]
    assert sorted(run_shuffle_in_process(rounds)) == ["[1]", "[4, 2, 0]", "[]", "sent 1", "sent 3"]
