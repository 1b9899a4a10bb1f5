"""Columns to verdicts, with no Kafka, network or clock. `judge.Judge.judge_batch` decides every one.

After the rules of single records (`records/`), each window goes through four stages:

    measure   rows to summaries        windows/measure.py
    decide    summaries to a finding   windows/rules.py; for drift, drift/rules.py and drift/checks/
    locate    a finding to offsets     windows/locate.py
    hold      findings to incidents    incidents/
"""
