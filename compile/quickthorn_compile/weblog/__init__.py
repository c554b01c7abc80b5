"""Access logs and tables of requests on the workstation: training, evaluation and calibration."""
