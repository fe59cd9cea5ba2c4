"""The secrets that other plugins declare."""

import os
from dataclasses import replace
from pathlib import Path

from treadle import Api, SetupError
from treadle_plugins.secret_list import SecretList
from treadle_plugins.slot_guard.policy import Policy


async def with_declared_secrets(api: Api, policy: Policy) -> Policy:
    heard: list[SecretList] = []

    async def core(e: SecretList) -> None:
        heard.append(e)

    failures = (await api.deliver(SecretList(), core)).failures
    if failures or not heard:
        why = f"failed in {failures[0].plugin}: {failures[0].error}" if failures else "did not call `next`"
        raise SetupError(f"slot-guard: some secrets may be unknown, because a secret.list hook {why}")
    named = [api.session.cwd / path for path in heard[-1].paths]
    real, base = [Path(os.path.realpath(path)) for path in named], policy.base
    base = replace(base, hidden=(*base.hidden, *real), hidden_env=(*base.hidden_env, *heard[-1].variables))
    return replace(policy, base=base, secrets=(*policy.secrets, *named, *real))
