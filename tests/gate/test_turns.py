"""The contracts of a process judge in turn, and none can hold up the others for long."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatekeeper.kafka.threads import Turns


def test_no_two_threads_have_their_turn_at_once():
    turns, inside, pause = Turns(longest_s=60), [], threading.Event()

    def company(number):
        with turns.taken():
            inside.append(number)
            pause.wait(0.001)
            count = len(inside)
            inside.remove(number)
        return count

    with ThreadPoolExecutor(8) as threads:
        assert set(threads.map(company, range(64))) == {1}


def test_a_turn_that_never_ends_is_taken_over():
    turns, done = Turns(longest_s=0.01), []

    def work():
        with turns.taken():
            done.append(True)

    with ThreadPoolExecutor(1) as threads, turns.taken():
        threads.submit(work).result(timeout=60)

    assert done


def test_an_error_ends_the_turn():
    turns = Turns(longest_s=600)
    with pytest.raises(KeyError), turns.taken():
        raise KeyError
    waiter = threading.Thread(target=turns.taken().__enter__, daemon=True)

    waiter.start()
    waiter.join(60)

    assert not waiter.is_alive()
