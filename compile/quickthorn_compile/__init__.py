"""The workstation side of Quickthorn: training, evaluation and compilation."""
