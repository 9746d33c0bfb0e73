"""Membership-inference attacks, as a downstream task."""
