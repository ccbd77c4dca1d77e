"""What follows from many plants or plots together: rows, plants across dates, and treatments."""
