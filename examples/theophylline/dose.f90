! The concentration of a drug in serum after one oral dose, in a model of one compartment.
program oral_dose
  implicit none
  double precision :: dose, absorption, elimination, volume, hours(10), serum(10)
  integer :: i

  read (*, *) dose
  read (*, *) absorption, elimination, volume
  read (*, *) hours
  serum = dose / volume * absorption / (absorption - elimination) &
          * (exp(-elimination * hours) - exp(-absorption * hours))
  print '(A)', 'SERUM LEVELS', '   HOURS             SERUM'
  print '(F8.2, ES18.8E3)', (hours(i), serum(i), i = 1, size(hours))
end program
