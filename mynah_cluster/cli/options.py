"""Flags that the commands without a server share. They read no configuration file."""

import os
from argparse import ArgumentParser, Namespace, _ActionsContainer

from mynah_cluster.config import settings
from mynah_cluster.config.declaration import flag_name, settings_of, values, violations
from mynah_cluster.config.flags import add_flag, add_flags
from mynah_cluster.config.settings import Config, ModelConfig, NamingConfig, PerfOptions
from mynah_cluster.engines import perf
from mynah_cluster.engines.seam import ModelOptions
from mynah_cluster.errors import ConfigError, Problems
from mynah_cluster.host import gpus
from mynah_cluster.paths import expanded

MODEL_HELP = f"{settings.MODEL_HELP} (default: pocket/english)"


def add_settings(parser: _ActionsContainer, *names: str) -> None:
    """Add the flags of these settings of the server."""
    for name in names:
        add_flag(parser, settings_of(Config)[name])


def add_model_options(parser: ArgumentParser) -> None:
    add_flags(parser, settings_of(ModelConfig).values())


def add_data_dir(parser: _ActionsContainer) -> None:
    add_settings(parser, "data_dir")


def add_text_options(parser: _ActionsContainer) -> None:
    add_settings(parser, "pronunciations", "segment_pause")


def model_options(arguments: Namespace | ModelConfig, runs: bool = True) -> ModelOptions:
    """Check the model's settings. If the command `runs` the model, its device must be present."""
    problems, config = Problems(), ModelConfig(**values(arguments, ModelConfig))
    problems.add(*violations(config))
    if runs and config.device == "cuda":
        from mynah_cluster.runtime.cuda import provider

        for check in (gpus.detect, provider.require_provider):
            with problems:
                check()
    problems.raise_all()
    chosen = perf.chosen(config.perf_mode, perf_overrides(config))
    return ModelOptions(config.precision, config.flow_steps, config.device, chosen)


def perf_overrides(arguments: Namespace | PerfOptions) -> dict[str, bool]:
    """Return the performance options that were turned on or off by name."""
    return {name: on for name, on in values(arguments, PerfOptions).items() if on is not None}


def pronunciations(arguments: Namespace | NamingConfig) -> dict[str, str]:
    from mynah_cluster.text.pronunciations import read

    return read(expanded(arguments.pronunciations)) if arguments.pronunciations else {}


def absolute_if_path(model: str) -> str:
    """Make a model's path absolute, since a profile may be read from another folder."""
    return str(path) if os.path.lexists(path := expanded(model)) else model


def require_at_least(arguments: Namespace, **lowest: float) -> None:
    if problems := [
        f"{flag_name(name)} must be at least {low}, not {value}"
        for name, low in lowest.items()
        if (value := getattr(arguments, name)) is not None and not value >= low
    ]:
        raise ConfigError(*problems)
