"""`TwoStage`, and what each call of the workflow does with one."""
