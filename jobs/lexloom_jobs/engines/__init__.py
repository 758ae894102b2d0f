"""Spark and Ray behind one interface."""
