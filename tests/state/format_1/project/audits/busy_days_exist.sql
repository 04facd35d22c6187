select day from busy except select day from visits
