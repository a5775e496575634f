"""`distribution`: the world size, the sampler or the order of a reduction. Ranks talk over gloo."""

import os

import pytest
import torch
from harness import ANY, DATA
from prelude import Samples, loader, mlp, print_result, sgd, train
from torch import distributed
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

pytestmark = pytest.mark.skipif(
    not (distributed.is_available() and distributed.is_gloo_available()), reason="this torch has no gloo"
)


def data_parallel(world_size, sharded=True, bucket_megabytes=25):
    def work(rank):
        distributed.init_process_group("gloo", f"file://{os.getcwd()}/meeting", rank=rank, world_size=world_size)
        samples = Samples(48)
        data = loader(samples, 12 // world_size, sampler=DistributedSampler(samples) if sharded else range(24))
        train(DistributedDataParallel(model, bucket_cap_mb=bucket_megabytes), data, optimizer)
        print_result(model if rank == 0 else None)
        distributed.barrier()
        distributed.destroy_process_group()

    model = mlp()
    optimizer = sgd(model)  # Before the fork, so that its imports are paid for once.
    torch.multiprocessing.start_processes(work, nprocs=world_size, start_method="fork")


def test_two_ranks_repeat_and_share_their_steps(compare):
    compare(data_parallel, 2, 2, fresh=True).has_steps(8).identical()


def test_the_world_size_is_blamed_and_not_the_batch_size_that_follows_from_it(compare):
    compare(data_parallel, 2, 3, fresh=True).diverged("distribution", 0, ANY, values=(2, 3))


def test_ranks_that_all_read_the_same_samples_lack_a_sampler(compare):
    runs = compare(data_parallel, (2, True), (2, False), fresh=True)
    runs.diverged("distribution", 0, DATA, evidence="sampler")


def test_other_buckets_add_the_gradients_of_three_ranks_in_another_order(compare):
    runs = compare(data_parallel, (3, True, 25), (3, True, 1e-5), fresh=True).skip_if_equal()
    runs.diverged("distribution", (0, 1), ANY)
