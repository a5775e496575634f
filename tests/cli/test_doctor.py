"""What doctor says of the modules for ranks."""

import re
from pathlib import Path

import pytest
from support import samebits
from test_cuda import BUILD, machine, needs, only, prose


def doctor(env):
    return prose(samebits("doctor", env=env))


@needs("nccl")
def test_doctor_gives_the_version_of_nccl_or_what_its_absence_means():
    assert "NCCL 2.21.5, for gradients" in doctor(machine(gpus=0, nccl_version=22105))
    assert "NCCL not loaded, so ranks on GPUs send gradients through the host" in doctor(machine(only("cuda"), gpus=0))


@pytest.mark.slow
@needs("nccl")
def test_the_real_module_links_against_the_real_nccl():
    assert re.search(r"NCCL 2\.\d+\.\d+, for gradients", doctor({"SAMEBITS_MODULES": str(BUILD / "modules")}))


def test_doctor_looks_for_the_mpi_module_without_loading_it():
    env = {"SAMEBITS_MODULES": str(Path.cwd())}
    assert "MPI no module" in doctor(env)
    Path("samebits-mpi.so").touch()
    assert "MPI the module is there" in doctor(env)
