"""The stored formats: plain records, and the steps from each older format to today's."""
