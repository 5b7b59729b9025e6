"""What is made of the results of kits: words for the customer, a policy, and a report."""
