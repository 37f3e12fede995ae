"""What the net tools share: every connection goes through the policy, to the address that was checked."""
