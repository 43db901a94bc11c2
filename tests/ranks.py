"""What a data-parallel rank is asked to do in tests."""


def meet_unless(rank, failure):
    import torch.distributed

    if failure:
        raise MemoryError(failure)
    torch.distributed.barrier()
