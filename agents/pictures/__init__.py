"""Pictures of one agent: its policy, the landscape that it climbs, and its learning as it goes."""
