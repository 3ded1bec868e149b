"""A quadrotor in MuJoCo, and the flight controller that drives its rotors. Units are metres, kilograms and seconds."""

import math

import mujoco
import numpy as np

from bellmark.applications.drone_course import BAR, OPENING
from bellmark.core.arrays import Floats
from bellmark.core.jit import direct, kernel

TICK = 0.01
"""The step of the physics and of the controller."""
MASS, GRAVITY = 0.75, 9.81
TILT_INERTIA, YAW_INERTIA = 0.0025, 0.0045
RADIUS = 0.18
"""Of the disc that the propellers sweep, which is what can hit a gate."""
ARM = 0.08
"""How far each rotor lies from the body's x axis, and from its y axis."""
MOST_THRUST, ROTOR_LAG = 7.0, 0.02
TWIST = 0.016
"""A rotor's drag torque for each newton of its thrust."""
ROTORS = ((1, 1), (-1, 1), (-1, -1), (1, -1))
"""The signs of each rotor's x and y. Their product is the sign of its drag torque, so opposite rotors spin alike."""

Setpoint = tuple[float, float, float, float]
"""The unit vector along which the body's top should point, and the speed at which it should climb."""

# Accelerations for each unit of error. Yaw is slow because drag torque is weak.
_TILT_GAIN, _TILT_DAMPING, _YAW_GAIN, _YAW_DAMPING, _CLIMB_GAIN = 220.0, 24.0, 16.0, 8.0, 4.0


class Quadrotor:
    """`data.qpos` is the position and the attitude's quaternion, and `data.qvel` the velocity and the body's rates."""

    def __init__(self, gates: Floats) -> None:
        self.model = mujoco.MjModel.from_xml_string(_scene(gates))
        self.data = data = mujoco.MjData(self.model)
        self._control = direct(control, data.qpos, data.qvel, (0.0, 0.0, 1.0, 0.0), data.ctrl)

    def place(self, position: Floats, gates: Floats) -> None:
        """Put the gates where they are, and the drone in a hover."""
        data = self.data
        mujoco.mj_resetData(self.model, data)
        data.qpos[:3], data.act[:] = position, MASS * GRAVITY / 4
        data.mocap_pos[:] = gates[:, :3]
        data.mocap_quat[:, 0], data.mocap_quat[:, 3] = np.cos(gates[:, 3] / 2), np.sin(gates[:, 3] / 2)

    def fly(self, setpoint: Setpoint, ticks: int) -> bool:
        """Follow the setpoint. Returns whether the drone hit something, and stops there if it did."""
        model, data = self.model, self.data
        pose, velocity, thrusts = data.qpos, data.qvel, data.ctrl
        for _ in range(ticks):
            self._control(pose, velocity, setpoint, thrusts)
            mujoco.mj_step(model, data)
            if data.ncon:
                return True
        return False


@kernel
def control(pose: Floats, velocity: Floats, setpoint: Setpoint, thrusts: Floats) -> None:
    """Set the four thrusts that lead towards the setpoint.

    The nose is held along +x. The controller knows nothing of the course, nor of the speed over the ground.
    """
    w, x, y, z = pose[3], pose[4], pose[5], pose[6]
    east, north, up, climb = setpoint
    # The wanted direction along the body's own x and y axes, which are columns of its rotation matrix.
    forward = east * (1 - 2 * (y * y + z * z)) + north * 2 * (x * y + w * z) + up * 2 * (x * z - w * y)
    left = east * 2 * (x * y - w * z) + north * (1 - 2 * (x * x + z * z)) + up * 2 * (y * z + w * x)
    upright = max(1 - 2 * (x * x + y * y), 0.5)
    # Rotors that are stopped, or flat out, cannot steer.
    rise = min(max(_CLIMB_GAIN * (climb - velocity[2]), -0.7 * GRAVITY), GRAVITY)
    lift = MASS * (GRAVITY + rise) / upright
    roll = TILT_INERTIA * (-_TILT_GAIN * left - _TILT_DAMPING * velocity[3])
    pitch = TILT_INERTIA * (_TILT_GAIN * forward - _TILT_DAMPING * velocity[4])
    yaw = YAW_INERTIA * (-_YAW_GAIN * 2 * z * math.copysign(1, w) - _YAW_DAMPING * velocity[5])
    for rotor, (along, across) in enumerate(ROTORS):
        thrusts[rotor] = (lift + (across * roll - along * pitch) / ARM + along * across * yaw / TWIST) / 4


def _scene(gates: Floats) -> str:
    """The MJCF. Gates are mocap bodies, so that a reset can move them, and only the drone collides with anything."""
    side = OPENING / 2 + BAR
    below = gates[:, 2].max() + OPENING  # the posts reach the floor, however a reset raises a gate
    bars = [f"0 {y} {-below} 0 {y} {side}" for y in (-side, side)]
    bars += [f"0 {-side} {z} 0 {side} {z}" for z in (-side, side)]
    frame = "".join(f'<geom type="capsule" size="{BAR}" fromto="{bar}"/>' for bar in bars)
    sites = "".join(f'<site name="rotor{k}" pos="{x * ARM} {y * ARM} 0"/>' for k, (x, y) in enumerate(ROTORS))
    motors = "".join(f'<general site="rotor{k}" gear="0 0 1 0 0 {x * y * TWIST}"/>' for k, (x, y) in enumerate(ROTORS))
    return f"""
    <mujoco model="drone race">
      <size memory="256K"/>
      <option timestep="{TICK}" gravity="0 0 {-GRAVITY}" density="1.2"/>
      <default>
        <geom contype="0" conaffinity="1"/>
        <general ctrlrange="0 {MOST_THRUST}" dyntype="filterexact" dynprm="{ROTOR_LAG}"/>
      </default>
      <worldbody>
        <geom type="plane" size="0 0 1"/>
        <body name="drone">
          <freejoint/>
          <inertial pos="0 0 0" mass="{MASS}" diaginertia="{TILT_INERTIA} {TILT_INERTIA} {YAW_INERTIA}"/>
          <geom type="cylinder" size="{RADIUS} 0.04" contype="1" conaffinity="0"/>
          {sites}
        </body>
        {f'<body mocap="true">{frame}</body>' * len(gates)}
      </worldbody>
      <actuator>{motors}</actuator>
    </mujoco>"""
