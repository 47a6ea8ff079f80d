import numpy as np
import pytest
from hme.mixtures import awbm_flow, paper_model, persistent_noise, table_2_record, weather

import statewise as sw


@pytest.fixture(scope="session")
def record():
    return table_2_record()[0]


@pytest.fixture(scope="session")
def paper_fit(record):
    return paper_model().fit(record, rng=0)


@pytest.fixture(scope="session")
def river():
    """A catchment whose errors grow with the flow, and persist."""
    data = weather(1100, seed=3).drop(columns="temp")
    flow = 0.6 * awbm_flow(data, 120, 0.95, 0.8) + 0.4 * awbm_flow(data, 30, 0.6, 0.9)
    return data.assign(flow=flow * np.exp(0.2 * persistent_noise(len(data), 0.8, np.random.default_rng(0))))


@pytest.fixture(scope="session")
def default_fit(river):
    return sw.HME().fit(river, rng=0)
