"""The simulation studies of Zhu and Nakhleh (2018). "The paper" gives only figures that its text states."""
