"""Vortex shedding: once locked on to a vertical mode, a harmonic lift in step with the deck's velocity."""

import numpy as np

from fem.errors import StructureError
from fem.loads.settings import VortexShedding
from fem.loads.wind import Wind
from fem.modal import AIR_DENSITY_KG_M3, SIDEWAYS, UPWARD, Floats, Indices, ModalModel

STROUHAL_NUMBER = 0.12
LIFT_COEFFICIENT = 0.3  # its amplitude, on the deck's depth
LOCK_IN = (0.9, 1.3)  # the wind's speed over the mode's critical speed
# A mode is vertical if its mean square motion of the deck's axis is this share of the largest mode's.
_VERTICAL_SHARE = 0.3


def vertical_modes(bridge: ModalModel) -> Indices:
    movement = bridge.deck_length_m @ bridge.load_shapes[UPWARD] ** 2
    return np.flatnonzero(movement > _VERTICAL_SHARE * movement.max())


def critical_speed_m_s(bridge: ModalModel) -> Floats:
    """Returns the speed U = f D / St at which vortices are shed at each mode's frequency, (modes,)."""
    return bridge.frequency_hz * _depth_m(bridge) / STROUHAL_NUMBER


def describe_shedding(bridge: ModalModel, shedding: VortexShedding) -> str:
    """Tells the user which mode the vortices drive, or at which wind speeds they lock on."""
    if shedding.frequency_hz:
        frequency_hz = bridge.frequency_hz[_nearest_mode(bridge, shedding.frequency_hz)]
        return f"Vortices drive the vertical mode at {frequency_hz:.3g} Hz."
    lowest, highest = np.outer(LOCK_IN, critical_speed_m_s(bridge))
    ranges = (
        f"{lowest[mode]:.1f}-{highest[mode]:.1f} m/s ({bridge.frequency_hz[mode]:.3g} Hz)"
        for mode in vertical_modes(bridge)[:3]
    )
    return f"Vortices act only while the mean wind locks them on, first at {', '.join(ranges)}."


def check_shedding(bridge: ModalModel, shedding: VortexShedding) -> None:
    if not len(vertical_modes(bridge)):
        raise StructureError("vortex shedding needs a model with a vertical mode of the deck")
    if not (_depth_m(bridge) or (shedding.frequency_hz and shedding.amplitude_m)):
        raise StructureError("the model has no wind areas, so give the vortices' frequency and amplitude")


def locked_mode(bridge: ModalModel, shedding: VortexShedding, wind: Wind) -> int | None:
    """Returns the mode that the vortices drive in this wind, if there is one."""
    if shedding.frequency_hz:
        return _nearest_mode(bridge, shedding.frequency_hz)
    modes = vertical_modes(bridge)
    speed_m_s = np.average(np.abs(wind.across.mean(axis=0)), weights=bridge.deck_length_m)
    ratio = speed_m_s / critical_speed_m_s(bridge)[modes]
    locked = modes[(LOCK_IN[0] <= ratio) & (ratio <= LOCK_IN[1])]
    return int(locked[0]) if len(locked) else None


def vortex_lift(
    bridge: ModalModel, shedding: VortexShedding, wind: Wind, damping_ratio: Floats, time_s: Floats
) -> Floats:
    """Returns the upward forces (rows, stations) of the vortices.

    The modal force has the amplitude ½ ρ U² C_L D ∫|φ| dx, or else that which gives the stated amplitude at
    resonance. The mode builds up, and later dies away, with the time constant 1 / ζω.
    """
    if (mode := locked_mode(bridge, shedding, wind)) is None:
        return np.zeros((len(time_s), len(bridge.stations_m)))
    shape, omega = bridge.load_shapes[UPWARD, :, mode], bridge.angular_frequency[mode]
    if shedding.amplitude_m:
        peak = np.abs(shape[bridge.deck_length_m > 0]).max()
        modal_force = 2 * damping_ratio[mode] * omega**2 * shedding.amplitude_m / peak
    else:
        pressure_pa = AIR_DENSITY_KG_M3 / 2 * critical_speed_m_s(bridge)[mode] ** 2
        modal_force = pressure_pa * LIFT_COEFFICIENT * _depth_m(bridge) * bridge.deck_length_m @ np.abs(shape)
    # This makes up for what linear interpolation between samples loses of a sinusoid.
    modal_force /= np.sinc(bridge.frequency_hz[mode] * (time_s[1] - time_s[0])) ** 2

    elapsed_s = time_s - shedding.start_s
    tone = np.sin(omega * elapsed_s) * ((elapsed_s >= 0) & (elapsed_s < shedding.duration_s))
    spread = bridge.deck_length_m * shape
    return np.outer(modal_force * tone, spread / (spread @ shape))


def _nearest_mode(bridge: ModalModel, frequency_hz: float) -> int:
    modes = vertical_modes(bridge)
    return int(modes[np.abs(bridge.frequency_hz[modes] - frequency_hz).argmin()])


def _depth_m(bridge: ModalModel) -> float:
    """Estimates the deck's depth from its drag area for each metre, since a modal model keeps no outline."""
    on_deck = bridge.deck_length_m > 0
    return float(np.quantile(bridge.wind_area[SIDEWAYS, on_deck] / bridge.deck_length_m[on_deck], 0.1))
